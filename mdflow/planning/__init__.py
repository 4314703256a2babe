"""From what the user wrote to one checked, frozen `Job`."""
