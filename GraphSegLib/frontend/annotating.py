"""Datasets that are being annotated, and a model's proposals for them."""

from ..api.annotating import FAILED_DOUBT, Added, scans_in, wanted_of
from ..dataset.case_store import DuplicateError
from ..dataset.layout import ACCEPTED, DRAFT
from ..dataset.proposals import Wanted, by_doubt, is_untouched, proposal_of, withdraw, write_proposal
from ..dataset.training_set import describe_pairing, open_dataset
from ..dataset.workspace import Workspace

__all__ = [
    "ACCEPTED",
    "DRAFT",
    "FAILED_DOUBT",
    "Added",
    "DuplicateError",
    "Wanted",
    "Workspace",
    "by_doubt",
    "describe_pairing",
    "is_untouched",
    "open_dataset",
    "proposal_of",
    "scans_in",
    "wanted_of",
    "withdraw",
    "write_proposal",
]
