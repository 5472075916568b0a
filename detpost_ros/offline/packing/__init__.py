"""From folders of dumped arrays to bags."""
