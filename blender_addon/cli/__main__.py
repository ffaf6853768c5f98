"""`python -m supple_addon.cli`, by which a worker is started."""

from .main import run

run()
