"""What every other package uses: errors, progress, settings, devices, limits and linear algebra."""
