"""The built-in torch models, by name."""

from tune_hmc.models.base import Model
from tune_hmc.models.boxe import BoxE
from tune_hmc.models.chmcnn import CHMCNN
from tune_hmc.models.hmcnf import HMCNF
from tune_hmc.models.mbm import MBM, MBMT
from tune_hmc.models.mhm import MHM, MHMT
from tune_hmc.models.mlp import MLP
from tune_hmc.models.mvm import MVM, MVMT
from tune_hmc.models.prior import Prior

PAPER_MODELS: dict[str, type[Model]] = {
    "boxe": BoxE, "mvm": MVM, "mhm": MHM, "mbm": MBM, "mvm-t": MVMT, "mhm-t": MHMT, "mbm-t": MBMT, "chmcnn": CHMCNN,
}  # fmt: skip
MODELS = PAPER_MODELS | {"hmcn-f": HMCNF, "mlp": MLP, "prior": Prior}
