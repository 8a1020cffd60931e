"""An estimate of a link, from objects split into atoms."""
