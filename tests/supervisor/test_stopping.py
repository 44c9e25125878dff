import os

import pytest

from signallab.errors import LabError


def test_stopping_all_also_stops_a_run_that_is_being_validated(engine):
    os.mkfifo(secret := engine.secrets_dir / "SLOW_TO_READ")
    running, _ = engine.begin({"type": "log", "message": "{{secret.SLOW_TO_READ}}"})
    with secret.open("w") as pipe:  # It opens once validation has begun to read it.
        secret.unlink()
        engine.stop_all()
        pipe.write("read after the stop")
    with pytest.raises(LabError) as refusal:
        running.result()
    assert refusal.value.code == "run.stopped"
