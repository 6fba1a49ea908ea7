from tune_hmc.cli import main

main()
