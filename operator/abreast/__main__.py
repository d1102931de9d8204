from abreast.cli import main

main(prog_name="abreast")
