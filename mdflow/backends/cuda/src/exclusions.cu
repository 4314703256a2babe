// The kernel that makes each atom's `ExclusionWindow` from its row of the table of exclusions.

#include "exclusions.cuh"

extern "C" __global__ void make_windows(const int* offsets, const int* partners, int atoms, ExclusionWindow* windows) {
    const int atom = thread_in_frame();
    if (atom >= atoms) return;
    const int first = offsets[atom], stop = offsets[atom + 1];
    ExclusionWindow window = {};
    if (first < stop) window = {partners[first], unsigned(partners[stop - 1] - partners[first] + 1), 0};
    for (int entry = first; entry < stop && partners[entry] - window.lowest < 64; entry++) {
        window.bits |= uint64(1) << (partners[entry] - window.lowest);
    }
    windows[atom] = window;
}
