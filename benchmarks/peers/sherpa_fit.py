"""The paper's model in Sherpa, with errors: sherpa_fit.py SPECTRUM TABLE covar|conf OUTPUT.

TABLE holds the absorption's cross-sections, as Sherpa has no such model without XSPEC.
"""

import json
import logging
import sys
import time

import numpy as np
from astropy.io import fits
from sherpa.astro import ui
from sherpa.models.basic import InterpolatedTableModel1D, NormGauss1D, PowLaw1D

FWHM = 2.354820045
SERIES = {
    "Si": (1.85, 2.0055, 2.1826, 2.2940, 2.3765),
    "S": (2.45, 2.6217, 2.8840, 3.0325, 3.1064),
    "Ar": (3.12, 3.3214, 3.6841, 3.8750, 3.9353),
    "Ca": (3.88, 4.1050, 4.5828, 4.8217),
    "Fe": (6.445,),
}

spectrum, table, errors, output = sys.argv[1:]
logging.getLogger("sherpa").setLevel(logging.ERROR)
ui.load_pha(spectrum)
ui.ungroup()
ui.notice(1.706, 8.99)
arf, sections, absorption = ui.get_arf(), fits.getdata(table, 1), InterpolatedTableModel1D()
fine = np.linspace(arf.energ_lo, arf.energ_hi, 9)[1::2]
depth = 0.7 * np.interp(fine, sections["ENERGY"], sections["SIGMA"]).mean(axis=0)
absorption.load(arf.energ_lo, np.exp(-depth))
absorption.ampl.freeze()
continuum = PowLaw1D()
continuum.gamma, continuum.ampl = 2.5, 3e-3
model, leaders, weak = absorption * continuum, {}, []
for element, energies in SERIES.items():
    lines = [NormGauss1D(f"{element}{i}") for i in range(len(energies))]
    first = leaders[element] = lines[0]
    first.pos.set(energies[0], 0.95 * energies[0], 1.05 * energies[0])
    first.fwhm.set(0.025 * energies[0], 0.005, 0.1 * energies[0])
    for i, (line, energy) in enumerate(zip(lines, energies, strict=True)):
        line.ampl.set(1e-3 * (1.85 / energies[0]) ** 4 * (0.1 if i else 1), -1, 1)
        if i:
            line.pos, line.fwhm = first.pos + (energy - energies[0]), first.fwhm
        if i > 2:
            line.ampl = lines[2].ampl * 0.55 if i == 3 else lines[1].ampl * 0.14
        model += line
    weak += lines[1:3]
ui.set_source(model)
ui.set_stat("cstat")
start = time.perf_counter()
ui.fit()
# Sherpa stalls far from the minimum if lines are bounded from the start. So those that come out
# negative are held at zero afterwards.
while negative := [line for line in weak if line.ampl.val < 0]:
    for line in negative:
        line.ampl = 0
        line.ampl.freeze()
    ui.fit()

if errors == "conf":
    ui.set_conf_opt("numcores", 2)
    ui.conf(*(parameter for line in leaders.values() for parameter in line.pars))
else:
    ui.covar()
found = {
    element: [line.pos.val, line.fwhm.val / FWHM, line.ampl.val]
    for element, line in leaders.items()
}
with open(output, "w") as file:  # noqa: PTH123
    json.dump(
        {"lines": found, "cstat": ui.calc_stat(), "seconds": time.perf_counter() - start}, file
    )
