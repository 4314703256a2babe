#!/bin/sh
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
cd "$work"

gmx_d solvate -cs spc216.gro -box 1.6 -o start.pdb
sed 's/ OW  SOL/ O   WAT/; s/ HW\([12]\) SOL/ H\1  WAT/' start.pdb > amber.pdb
printf '%s\n' 'source leaprc.water.tip3p' 'w = loadpdb amber.pdb' 'saveamberparm w system.prmtop system.rst7' quit > leap.in
tleap -f leap.in

# The prmtop's own numbers, in GROMACS's units.
cat > topol.top <<END
[ defaults ]
1 1
[ atomtypes ]
OW 8 16.0  0 A 2.48874794644e-3 2.434818399776e-6
HW 1 1.008 0 A 0 0
[ moleculetype ]
SOL 2
[ atoms ]
1 OW 1 SOL OW  1 -0.834
2 HW 1 SOL HW1 1  0.417
3 HW 1 SOL HW2 1  0.417
[ settles ]
1 1 0.09572 0.15136
[ exclusions ]
1 2 3
2 3
[ system ]
water
[ molecules ]
SOL $(grep -c ' OW ' start.pdb)
END
cat > md.mdp <<END
dt = 0.002
nsteps = 3000
nstxout-compressed = 1500
coulombtype = PME
coulomb-modifier = None
vdw-modifier = None
rcoulomb = 0.7
rvdw = 0.7
verlet-buffer-tolerance = -1
rlist = 0.75
fourier-nx = 20
fourier-ny = 20
fourier-nz = 20
tcoupl = v-rescale
tc-grps = System
tau-t = 0.1
ref-t = 300
ld-seed = 1
END
gmx_d grompp -f md.mdp -c start.pdb -o topol.tpr
gmx_d mdrun -nt 1 -x traj.xtc
cp system.prmtop topol.tpr traj.xtc "$here"
rm -r "$work"
