"""HTTP under load. `workers.protocols.http` decides what is sent; this carries it quickly."""

from workers.load.drivers.http.driver import HttpDriver

DRIVER = HttpDriver
