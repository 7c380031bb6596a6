"""The pytrees that users hold."""

from aamjax.cascade import Regressions
from aamjax.frame import Frame
from aamjax.numerics import Tensor, pytree, static
from aamjax.placement import Crop, Placement
from aamjax.shape import ShapeModel
from aamjax.subspace import Subspace


@pytree
class Level:
    """One level of the generative model: an AAM at one resolution.

    Attributes:
        frame: Where it looks, and through which feature.
        shape_model: The modes that it may move.
        appearance: The PCA of the features.
        prior_weight: How much the shape prior counts. It is far above 1, since neighbouring
            features are not independent evidence.
        iterations: The number of steps that a fit takes here by default.
        after_cascade: False for a coarse level, which only a fit without the cascade needs.
    """

    frame: Frame
    shape_model: ShapeModel
    appearance: Subspace
    prior_weight: Tensor
    iterations: int = static()
    after_cascade: bool = static()


@pytree
class Reference:
    """What a correct fit looks like, for `aamjax.confidence`.

    ``template`` is a mean appearance in ``frame``; ``typical`` is a good fit's correlation with it.
    If there is a cascade, the frame is that of its last stage.
    """

    frame: Frame
    template: Tensor
    typical: Tensor


@pytree
class Model:
    """A discriminative and a generative model of one kind of object.

    Attributes:
        mean_shape: (points, 2), centred, with width and height averaging 1.
        cascade: The regression stages, in order.
        levels: The generative levels, coarse to fine.
        reference: The basis of a fit's confidence.
        crop: The picture that is cut out for each object.
        placement: Where the starting shape sits in a box.
        uses_boxes: False if the model was built with each whole image as its box.
    """

    mean_shape: Tensor
    cascade: tuple[Regressions, ...]
    levels: tuple[Level, ...]
    reference: Reference
    crop: Crop = static()
    placement: Placement = static()
    uses_boxes: bool = static()
