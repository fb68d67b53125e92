from penet.cli import script

script()
