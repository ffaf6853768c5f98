"""Scripts that build.py runs inside the virtual environment, and others for developers."""
