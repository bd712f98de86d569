from unittest.mock import Mock, patch

from ray.exceptions import ActorDiedError

from maskfront.search.tune.kept import KeptTrialActors


def test_a_kept_actor_that_has_died_is_passed_over():
    kept, alive, dead = KeptTrialActors(), Mock(), Mock()
    kept.idle += [alive, dead]
    with patch("ray.get", side_effect=[ActorDiedError(), None]), patch("ray.kill"):
        assert [kept.take("queue", {}), kept.take("queue", {})] == [alive, None]
    alive.renew.remote.assert_called_once_with("queue", {})
