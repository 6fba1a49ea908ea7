from tune_hmc.cli import main

main("report")
