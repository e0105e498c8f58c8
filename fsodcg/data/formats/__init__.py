"""One reader a format. Each records what its files say; finding images and cleaning boxes happen elsewhere."""
