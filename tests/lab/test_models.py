"""Torch models and optimizer classes, against training loops written out by hand."""

import copy

import numpy as np
import pytest
from joblib import parallel_config

import thalweg

torch = pytest.importorskip("torch")
mse = torch.nn.functional.mse_loss


@pytest.fixture
def data():
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(90, 4, generator=generator)
    y = x @ torch.tensor([[1.0], [-2.0], [0.5], [3.0]]) + 0.1 * torch.randn(90, 1, generator=generator)
    batches = list(zip(x.split(16), y.split(16), strict=True))
    return {"loss": mse, "batches": batches[:4], "held_out": batches[4:]}


def network():
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(0.1), torch.nn.Linear(8, 1))


def finals(comparison):
    return {each.name: [trial.finals for trial in [*each.trials, each.reported]] for each in comparison}


def test_a_model_is_judged_on_held_out_data_and_left_untouched(data):
    model = torch.nn.Linear(4, 1)
    trained, before, random_state = copy.deepcopy(model), model.weight.clone(), torch.get_rng_state()
    x, y = data["batches"][0]
    methods = ["adam(lr=0.1)", (torch.optim.Adam, {"lr": 0.1})]
    compared = thalweg.compare(model, None, methods, **{**data, "batches": [(x, y)]}, steps=8, seeds=1)
    assert torch.equal(model.weight, before) and torch.equal(torch.get_rng_state(), random_state)

    optimizer = torch.optim.Adam(trained.parameters(), lr=0.1)
    for _ in range(8):
        optimizer.zero_grad()
        mse(trained(x), y).backward()
        optimizer.step()
    x, y = map(torch.cat, zip(*data["held_out"], strict=True))
    for result in compared:
        assert result.final == pytest.approx(mse(trained(x), y).item(), rel=1e-4)
    assert "held-out loss" in str(compared)


def test_every_method_meets_the_same_weights_and_batches(data):
    dataset = torch.utils.data.TensorDataset(*map(torch.cat, zip(*data["batches"], strict=True)))
    data["batches"] = torch.utils.data.DataLoader(dataset, 8, shuffle=True, generator=torch.Generator())
    compared = thalweg.compare(network, None, {"a": "sgd", "b": "sgd"}, **data, steps=10, trials=4, seeds=2)
    assert finals(compared)["a"] == finals(compared)["b"]
    assert len(set(compared["a"].reported.finals)) == 2


@pytest.mark.parametrize("is_batched", [False, True])
def test_a_sampler_with_its_own_generator_gives_every_method_the_same_order(data, is_batched):
    loading = torch.utils.data
    dataset = loading.TensorDataset(*map(torch.cat, zip(*data["batches"], strict=True)))
    before = (generator := torch.Generator()).get_state()
    sampler = loading.WeightedRandomSampler(torch.ones(64), 64, generator=generator)
    order = {"batch_sampler": loading.BatchSampler(sampler, 8, False)} if is_batched else {"sampler": sampler}
    data["batches"] = loading.DataLoader(dataset, **order)
    compared = thalweg.compare(network, None, {"a": "sgd", "b": "sgd"}, **data, steps=10, trials=2, seeds=1)
    assert finals(compared)["a"] == finals(compared)["b"]
    assert torch.equal(generator.get_state(), before)


def test_a_setting_of_the_wrong_form_names_its_method():
    with pytest.raises(ValueError, match=r"torch.Adam\(betas=0.9\) cannot be made"):
        thalweg.compare("valley", methods="torch.optim.Adam(betas=0.9)")


@pytest.mark.parametrize("method", ["SparseAdam", "Adam(capturable=True)"])
def test_an_optimizer_that_cannot_take_the_problem_is_named(method):
    with pytest.raises(ValueError, match=r"Adam.* cannot step on this problem"):
        thalweg.compare("valley", methods=f"torch.optim.{method}")


def test_trials_on_a_dask_cluster_give_the_same_results(data):
    distributed = pytest.importorskip("distributed")
    methods = ["sgd", torch.optim.RAdam]
    arguments = {"problem": network, "methods": methods, **data, "steps": 10, "trials": 3, "seeds": 2}
    settings = {
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(1, 2, processes=False, **settings) as cluster,
        distributed.Client(cluster) as client,
        distributed.get_task_stream(client) as stream,
        parallel_config("dask"),
    ):
        spread = thalweg.compare(**arguments)
    assert len(stream.data) >= 16
    assert finals(spread) == finals(thalweg.compare(**arguments))


def test_a_solver_pays_for_every_batch_and_the_page_is_drawn(data, tmp_path):
    compared = thalweg.compare(
        torch.nn.Linear(4, 1), None, ["l-bfgs", "sgd(lr=50.0)"], **data, steps=80, seeds=1
    )
    assert compared[0].final < 0.03
    assert not (compared[0].runs[0].evaluations % 4).any()
    assert compared[1].outcome == "diverged"
    assert "two main directions" in compared.to_html()
    compared.save(tmp_path / "model.png")


def test_a_loss_that_refuses_diverged_weights_is_divergence_but_a_bad_batch_is_an_error(data):
    def likelihood(output, target):
        return -torch.distributions.Normal(output, 1.0).log_prob(target).mean()

    arguments = {**data, "methods": "sgd(lr=1e6)", "loss": likelihood, "steps": 20, "seeds": 1}
    assert thalweg.compare(network, **arguments)[0].outcome == "diverged"
    arguments["batches"] = [*data["batches"], (torch.ones(2, 3), torch.ones(2, 1))]
    with pytest.raises(RuntimeError, match="shapes"):
        thalweg.compare(network, **arguments)


def test_a_torch_class_runs_on_a_formula_and_is_charged_for_its_line_search():
    methods = {"ours": "adam(lr=0.9)", "theirs": "torch.optim.Adam(lr=0.9)", "lbfgs": torch.optim.LBFGS}
    compared = thalweg.compare("valley", None, methods, steps=60, trials=4)
    np.testing.assert_allclose(compared["theirs"].runs[0].path, compared["ours"].runs[0].path, rtol=1e-9)
    assert compared["lbfgs"].evaluations > compared["lbfgs"].steps
    assert "exp_avg" in compared["theirs"].runs[0].inner


def test_a_tensor_as_the_start_means_autograd():
    compared = thalweg.compare(lambda x: torch.sum(x**4), torch.ones(2, 2), "sgd(lr=0.125)", steps=1)
    assert compared[0].runs[0].path[-1].tolist() == [0.5] * 4


def test_bad_training_input_is_explained(data):
    x, y = data["batches"][0]
    for changes, message in [
        ({"loss": None}, "needs loss="),
        ({"batches": iter(data["batches"])}, "not an iterator"),
        ({"batches": []}, "batches is empty"),
        ({"held_out": []}, "held_out is empty"),
        ({"batches": (x, y)}, r"\[\(inputs, target\)\]"),
        ({"held_out": [(x * torch.nan, y)]}, "not finite before training"),
        ({"loss": torch.nn.MSELoss(reduction="none")}, "one number"),
        ({"start": [1]}, "no meaning"),
        ({"methods": (torch.optim.Adam, {"beta": 1})}, "unexpected keyword"),
    ]:
        with pytest.raises(ValueError, match=message):
            thalweg.compare(network, **{**data, "methods": "sgd", **changes})
