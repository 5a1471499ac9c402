import pytest
import torch


@pytest.fixture
def train(descend):
    def train(lr=0.9):
        run, closure = descend(
            lambda w: w[0] ** 2 + 10 * w[1] ** 2, [-200, 120], torch.optim.Adam, 300, lr=lr, eps=1e-6
        )
        return run, closure()

    return train


def test_advice_that_helps_is_confirmed_with_both_losses(train):
    (finding,) = train()[0].diagnose(replay=lambda **change: train(**change)[1])
    assert finding.proof.confirmed
    assert finding.proof.before == pytest.approx(25.30542933**2 + 10 * 1.137719423**2)
    assert finding.proof.after == train(9.0)[1].item() < 1e-6
    assert "Confirmed" in str(finding) and "653.3" in str(finding)


@pytest.mark.parametrize("after", [lambda loss: loss, lambda loss: loss * torch.nan, lambda loss: -loss / 0])
def test_advice_that_does_not_help_is_not_confirmed(train, after):
    run, loss = train()
    (finding,) = run.diagnose(replay=lambda lr=None: after(loss) if lr else loss)
    assert not finding.proof.confirmed and "Not confirmed" in str(finding)


def test_a_replay_that_cannot_make_the_change_is_not_run(train):
    (finding,) = train()[0].diagnose(replay=lambda eps=1e-8: pytest.fail("replayed"))
    assert finding.proof is None and "takes no `lr`" in str(finding)


def test_a_replay_of_the_wrong_form_is_explained(train):
    run = train()[0]
    with pytest.raises(TypeError, match="give it defaults"):
        run.diagnose(replay=lambda lr: 1.0)
    with pytest.raises(TypeError, match="must return the final loss"):
        run.diagnose(replay=lambda lr=1: None)
