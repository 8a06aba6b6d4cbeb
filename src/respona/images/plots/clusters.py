"""Functional types as figures and as a page."""

from importlib.metadata import version

from respona.images.experiments.cluster_record import STABLE, ClusterRecord
from respona.images.experiments.judging import FRAGILE
from respona.images.plots.gallery import pictures_of
from respona.page.html import Page
from respona.page.panels import GREY, PALETTE, Mark, Panel, Picture, evenly
from respona.page.sections import Section

MOST_DOTS, MOST_COMPARED = 2000, 150


def sections(result: ClusterRecord) -> list[Section]:
    table, neurons = result.table, result.neurons.dropna(subset="cluster").sort_values("cluster", kind="stable")
    dots = [
        Mark(
            "dots",
            members["component_1"].to_numpy(),
            members["component_2"].to_numpy(),
            PALETTE[cluster - 1] if cluster <= len(PALETTE) else GREY,
            opacity=0.7,
            name=str(cluster) if cluster <= len(PALETTE) else "",
        )
        for cluster, members in neurons.iloc[evenly(len(neurons), MOST_DOTS)]
        .astype({"cluster": int})
        .groupby("cluster")
    ]
    compared = result.embeddings[neurons["neuron"].iloc[evenly(len(neurons), MOST_COMPARED)]]
    ends, numbers = (0, len(neurons)), table["cluster"].to_numpy()
    cosines = Mark("shades", ends, ends, values=compared @ compared.T, scale="signed", name="Cosine")
    stabilities = [Mark("level", y=[STABLE], colour=GREY), Mark("dots", numbers, table["stability"].to_numpy(), size=6)]
    ticks = [(number, str(number)) for number in numbers[evenly(len(numbers), 16)].tolist()]
    panels = [
        Panel("Embeddings", "First principal component", "Second", dots),
        Panel("Likeness", "Neurons, by cluster", "Neurons, by cluster", [cosines], equal=True),
        Panel("Stability", "Cluster", "Jaccard index", stabilities, y_range=(0, 1.05), x_ticks=ticks),
    ]
    found = table.iloc[result.meis.found].itertuples()
    pictures = [
        Picture(f"{row.cluster}: {row.neurons:,} neurons" + ", fragile" * (row.mei_status == FRAGILE), picture.source)
        for row, picture in zip(found, pictures_of(result.meis), strict=False)
    ]
    return [
        Section("Clusters", "The largest clusters have a colour. One above the grey line is stable.", panels),
        Section("Most exciting inputs", "Of each cluster's most typical neuron.", pictures=pictures),
    ]


def page(result: ClusterRecord) -> str:
    methods = (
        f"Neurons were clustered with Respona {version('respona')}, by k-means on their readouts' weights. Those were "
        "multiplied by the root of the features' covariance and scaled to unit length, so that a cosine is the "
        "correlation that two neurons would have at one position. Stability is the mean Jaccard index over clusterings "
        "of random subsets of the neurons."
    )
    return Page(
        title="Functional types",
        summary=[result.summary],
        lead=sections(result),
        sections=[],
        table_title="Clusters",
        table=result.table,
        methods=methods,
        settings=result.settings.model_dump(),
    ).render()
