"""The papers that a methods paragraph cites, by how it names them."""

REFERENCES = {
    "Tolooshams and others, 2025": "Interpretable deep learning for deconvolutional analysis of neural signals. "
    "Neuron.",
    "Benjamini and Hochberg, 1995": "Controlling the false discovery rate. Journal of the Royal Statistical Society B.",
    "Brown and others, 2002": "The time-rescaling theorem and its application to neural spike train data analysis. "
    "Neural Computation.",
    "Lurz and others, 2021": "Generalization in data-driven models of primary visual cortex. ICLR.",
    "Willeke and others, 2022": "The Sensorium competition on predicting large-scale mouse primary visual cortex "
    "activity. arXiv:2206.08666.",
    "Pospisil and Bair, 2021": "The unbiased estimation of the fraction of variance explained by a model. "
    "PLOS Computational Biology.",
    "Walker and others, 2019": "Inception loops discover what excites neurons most using deep predictive models. "
    "Nature Neuroscience.",
    "Ding and others, 2023": "Bipartite invariance in mouse primary visual cortex. bioRxiv.",
    "Simonyan and Zisserman, 2015": "Very deep convolutional networks for large-scale image recognition. ICLR.",
    "He and others, 2016": "Deep residual learning for image recognition. CVPR.",
}


def cited_in(text: str) -> list[str]:
    return [f"{authors}. {paper}" for authors, paper in REFERENCES.items() if authors in text]
