from carto.cli import main

main(prog_name="carto")
