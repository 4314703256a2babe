#!/bin/sh
# Writes topol.tpr, traj_comp.xtc and ener.edr into the working directory. Arguments go to the run's mdrun.
set -e
here=$(dirname "$0")
gmx solvate -cs spc216.gro -box 3 3 5 -o water.gro
gmx editconf -f water.gro -box 3 3 9 -o slab.gro
printf 'integrator = steep\nnsteps = 200\ncoulombtype = PME\n' >relax.mdp
gmx grompp -f relax.mdp -c slab.gro -p "$here/topol.top" -o relax.tpr
gmx mdrun -deffnm relax -ntmpi 1 -nb cpu
gmx grompp -f "$here/md.mdp" -c relax.gro -p "$here/topol.top"
gmx mdrun -ntmpi 1 -notunepme "$@"
