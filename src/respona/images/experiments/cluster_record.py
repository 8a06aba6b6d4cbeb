"""Functional types, and the folder that holds them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from respona.images.experiments.mei_record import MeiRecord, read_table
from respona.images.settings import ClusterSettings
from respona.io.arrays import load_array
from respona.io.csv_output import write_table
from respona.status import OK

STABLE = 0.75  # the mean Jaccard index


@dataclass(frozen=True, repr=False)
class ClusterRecord:
    family: ClassVar[str] = "clusters"
    settings: ClusterSettings
    table: pd.DataFrame  # as clusters.csv
    neurons: pd.DataFrame  # as neurons.csv
    embeddings: np.ndarray  # (neurons, features)
    meis: MeiRecord  # of each cluster's typical neuron, in the clusters' order

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    @property
    def summary(self) -> str:
        table, groups = self.table, self.table["group"].nunique()
        text = [
            f"Sorted {table['neurons'].sum():,} of {len(self.neurons):,} neurons into {len(table)} clusters.",
            f"Stable in subsets of the neurons: {(table['stability'] >= STABLE).sum()} of them.",
            "No clear gap divides them, so they may be parts of one continuum, and are no evidence of types."
            if groups == 1
            else f"Gaps divide them into {groups} groups, which may be types.",
        ]
        left_out = self.neurons["status"].value_counts().drop(OK)
        return " ".join(text + [f"Left out {count:,}: {why}." for why, count in left_out.items()])

    def write(self, folder: Path) -> dict[str, Any]:
        """Returns the entries of run.json."""
        write_table(self.table, folder / "clusters.csv")
        write_table(self.neurons, folder / "neurons.csv")
        np.save(folder / "embeddings.npy", self.embeddings)
        return {"settings": self.settings.model_dump(), "meis": self.meis.write(folder)}

    @classmethod
    def read(cls, folder: Path, entries: dict[str, Any]) -> Self:
        return cls(
            settings=ClusterSettings.parse(entries["settings"]),
            table=read_table(folder / "clusters.csv"),
            neurons=read_table(folder / "neurons.csv"),
            embeddings=load_array(folder / "embeddings.npy"),
            meis=MeiRecord.read(folder, entries["meis"]),
        )
