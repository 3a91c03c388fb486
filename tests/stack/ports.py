"""Free loopback ports."""

import random
import socket

HOST = "127.0.0.1"

# Below the ephemeral range, so that no outgoing connection takes a port while its server restarts.
_CANDIDATES = range(15_000, 32_000)
# A port is idle until its server starts, and between restarts. So a UDP socket of the same number marks it
# as taken: every test process sees that, it leaves TCP alone, and it ends with this process.
_reservations: list[socket.socket] = []


def free_port() -> int:
    """A port that nothing listens on, and that no running test process has been given."""
    for port in random.SystemRandom().sample(_CANDIDATES, 1_000):
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((HOST, port))
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        return port
    raise OSError(f"no free port on {HOST}")
