import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dgjax import nets
from dgjax.errors import InputError
from dgjax.nets.convolutional import max_pool, patches
from dgjax.optimizers import OPTIMIZERS, Optimizer, cosine, step_decay

IMAGES = np.random.default_rng(0).normal(size=(2, 7, 10, 3)).astype(np.float32)


def shapes(module, *input_shape):
    return jax.eval_shape(module.init_with_output, jax.random.key(0), jnp.zeros((2, *input_shape)))


def test_max_pool_is_flaxs():
    assert_array_equal(max_pool(IMAGES), nn.max_pool(IMAGES, (2, 2), (2, 2), "SAME"))


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (4, 2)])
def test_a_dense_layer_on_patches_is_a_convolution(size, stride):
    kernel = np.random.default_rng(1).normal(size=(size, size, 3, 5)).astype(np.float32)
    conv = nn.Conv(5, (size, size), stride, padding=1, use_bias=False)
    expected = conv.apply({"params": {"kernel": kernel}}, IMAGES)
    assert_allclose(patches(IMAGES, size, stride) @ kernel.reshape(-1, 5), expected, atol=1e-4)


def test_resnet12_has_twelve_convolutions_in_four_widths():
    output, variables = shapes(nets.ResNet12(), 32, 32, 3)
    widths = [leaf.shape[-1] for leaf in jax.tree.leaves(variables["params"]) if leaf.ndim == 4]
    assert sorted(widths) == [64] * 3 + [128] * 3 + [256] * 3 + [512] * 3
    assert output.shape == (2, 128)


@pytest.mark.parametrize("name", nets.ENCODERS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (8, 8, 1), (29, 40, 3)])
def test_every_encoder_takes_any_image_size(name, shape):
    output, _ = shapes(nets.make_encoder(name, width=None, dtype=jnp.float32), *shape)
    assert output.ndim == 2 and output.shape[0] == 2 and output.shape[1] > 0


def test_an_image_encoder_says_what_to_use_for_features():
    with pytest.raises(InputError, match="needs images"):
        shapes(nets.SmallCNN(), 5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet", "choose from resnet12"),
        ("no_such:Net", "no_such"),
        ("builtins:int", "not a flax"),
    ],
)
def test_a_wrong_encoder_name_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        nets.make_encoder(name, width=None, dtype=jnp.float32)


def test_step_decay_is_the_papers_and_scales_with_the_run():
    rates = step_decay(1e-3, 100_000)(np.array([14_999, 15_000, 30_000, 99_999]))
    assert_allclose(rates, [1e-3, 1e-4, 1e-5, 1e-9], rtol=1e-5)
    assert_allclose(step_decay(1.0, 20)(np.array([2, 3, 6])), [1, 0.1, 0.01], rtol=1e-5)


def test_cosine_rises_and_falls_to_zero():
    assert_allclose(cosine(1.0, 200)(np.array([0, 10, 105, 200])), [0.05, 1, 0.5, 0], atol=1e-6)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_goes_downhill(name):
    params = {"kernel": jnp.asarray(IMAGES), "bias": jnp.ones(3)}
    optimizer = Optimizer(name).build(10)
    updates, _ = jax.jit(optimizer.update)(params, optimizer.init(params), params)
    assert all(jnp.vdot(updates[key], params[key]) < 0 for key in params)
