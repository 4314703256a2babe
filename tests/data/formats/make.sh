#!/bin/sh
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
mkdir "$work/kept"
cd "$work/kept"

# Seven waters in a truncated octahedron, in each format that cpptraj and nccopy write.
cat > ../leap.in <<END
source leaprc.water.tip3p
w = copy TP3
solvateoct w TIP3PBOX 4.5
saveamberparm w all.prmtop all.rst7
quit
END
cat > ../sander.in <<END
A few steps with a thermostat
&cntrl nstlim=30, ntwx=10, ntwv=-1, ntxo=1, ntt=3, gamma_ln=5, tempi=300, ig=1, ntb=1, cut=3, ntc=2, ntf=2, dt=0.002 /
&ewald skinnb=0.5 /
END
(cd .. && tleap -f leap.in && sander -O -i sander.in -p all.prmtop -c all.rst7 -x all.nc)
cpptraj <<END
parm ../all.prmtop
trajin ../all.nc
strip !:1-7 parmout system.prmtop
trajout traj.nc
trajout traj.mdcrd
trajout traj.pdb model
trajout default.dcd
trajout namdcell.dcd namdcell
trajout wide.dcd x64
trajout frame.rst7 onlyframes 3
trajout frame.ncrst onlyframes 3
trajout frame.crd cor onlyframes 3
run
END
cpptraj <<END
parm traj.pdb
parmwrite out bare.prmtop
END
nccopy -k cdf5 traj.nc traj.cdf5
nccopy -k nc4 -d 1 traj.nc traj.nc4
nccopy -k nc4 frame.ncrst frame.nc4

# Four steps of the water box, as TNG, TRR and GRO.
(cd .. && echo 0 | gmx trjconv -s "$here/../water/topol.tpr" -f "$here/../water/traj.xtc" -dump 6 -o start.pdb &&
    sed -n '/^cat > topol.top/,/^END/p; /^cat > md.mdp/,/^END/p' "$here/../water/make.sh" | sh &&
    sed -i 's/3000/4/; s/1500/2\nnstxout = 2\nnstvout = 4\ngen-vel = yes\ngen-seed = 1\ntinit = 5.4/' md.mdp &&
    gmx grompp -c start.pdb -f md.mdp -o short.tpr &&
    gmx mdrun -nt 1 -reprod -s short.tpr -x kept/water.tng -o kept/water-full.tng &&
    gmx mdrun -nt 1 -reprod -s short.tpr -o kept/water.trr)
echo 0 | gmx trjconv -s ../short.tpr -f water.trr -skip 2 -o water.gro
echo 0 | gmx trjconv -s ../short.tpr -f water.trr -o water-converted.tng

# Argon in a tilted box that does not start at the origin.
cat > ../lammps.in <<END
units real
region tilted prism -5 9 -3 10 2 14 2.5 -1.5 1.0
create_box 1 tilted
create_atoms 1 random 12 7 NULL overlap 3.0
mass 1 40
pair_style lj/cut 5
pair_coeff 1 1 0.24 3.4
velocity all create 300 1
fix 1 all nve
timestep 2
dump 1 all atom 500 scaled.lammpstrj
dump 2 all custom 500 custom.lammpstrj type id x y z vx vy vz
dump_modify 2 units yes time yes format float %.10g sort -2
run 1000
END
lmp -in ../lammps.in -log none

cp ./* "$here"
rm -r "$work"
