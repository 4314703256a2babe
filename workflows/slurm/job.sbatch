#!/bin/bash
# Run one mdflow job on all the GPUs that Slurm allocates. The arguments are those of `mdflow run`:
#
#     sbatch --nodes=4 job.sbatch workflow.toml -o out.zarr
#
#SBATCH --job-name=mdflow
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
set -euo pipefail

# Every node must see this folder, and only you can read it.
shared=$(mktemp -d "$PWD/.mdflow-cluster-XXXXXX")
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -r "$shared"' EXIT

# Dask runs any code that reaches it, so only holders of this job's key may connect.
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mdflow -days 90 \
    -keyout "$shared/key.pem" -out "$shared/cert.pem" 2>/dev/null
tls=DASK_DISTRIBUTED__COMM__TLS_
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=true "${tls}_CA_FILE=$shared/cert.pem"
for role in SCHEDULER WORKER CLIENT; do
    export "${tls}_${role}__KEY=$shared/key.pem" "${tls}_${role}__CERT=$shared/cert.pem"
done

# Dask imports modules from its temporary folder, so that must not be one that another user has made in /tmp.
export DASK_TEMPORARY_DIRECTORY="$shared" DASK_DISTRIBUTED__WORKER__USE_FILE_LOCKING=false

# The dashboard has no password, so it stays on loopback, and has only the pages that change nothing.
export DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES='["mdflow.execution.cluster.dashboard", "distributed.http.statics"]'
export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'
both=(--scheduler-file "$shared/scheduler.json" --protocol tls --dashboard-address 127.0.0.1:0)
export DASK_LOGGING__DISTRIBUTED=warning DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=false
dask scheduler "${both[@]}" --port 0 &

# Slurm shows each task its own GPU. A worker that dies is started again by its nanny.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 \
    dask worker "${both[@]}" --nthreads "$SLURM_CPUS_PER_TASK" --memory-limit 0 --no-dashboard &

# Chunks are sized for the workers that are there at the start.
timeout 300 python -c 'import sys, distributed
distributed.Client(scheduler_file=sys.argv[1]).wait_for_workers(int(sys.argv[2]))' \
    "$shared/scheduler.json" "$SLURM_NTASKS" || echo "Starting without some of the workers" >&2

mdflow run --scheduler-file "$shared/scheduler.json" "$@"
