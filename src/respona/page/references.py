"""The papers that a methods paragraph cites, by how it names them."""

REFERENCES = {
    "Bell and McCaffrey, 2002": "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors for linear regression "
    "with multi-stage samples. Survey Methodology 28:169-181.",
    "Benjamini and Hochberg, 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical "
    "and powerful approach to multiple testing. Journal of the Royal Statistical Society B 57:289-300.",
    "Brown and others, 2002": "Brown EN, Barbieri R, Ventura V, Kass RE, Frank LM (2002). The time-rescaling theorem "
    "and its application to neural spike train data analysis. Neural Computation 14:325-346.",
    "Ding and others, 2023": "Ding Z, Tran DT, Ponder K, Cobos E, Ding Z, Fahey PG, and others (2023). Bipartite "
    "invariance in mouse primary visual cortex. bioRxiv, doi:10.1101/2023.03.15.532836.",
    "Harris, 2020": "Harris KD (2020). Nonsense correlations in neuroscience. bioRxiv, doi:10.1101/2020.11.29.402719.",
    "He and others, 2016": "He K, Zhang X, Ren S, Sun J (2016). Deep residual learning for image recognition. IEEE "
    "Conference on Computer Vision and Pattern Recognition, 770-778.",
    "Klindt and others, 2017": "Klindt DA, Ecker AS, Euler T, Bethge M (2017). Neural system identification for large "
    "populations separating what and where. Advances in Neural Information Processing Systems 30.",
    "Liang and Zeger, 1986": "Liang KY, Zeger SL (1986). Longitudinal data analysis using generalized linear models. "
    "Biometrika 73:13-22.",
    "Lurz and others, 2021": "Lurz KK, Bashiri M, Willeke K, Jagadish AK, Wang E, Walker EY, and others (2021). "
    "Generalization in data-driven models of primary visual cortex. International Conference on Learning "
    "Representations.",
    "Park and others, 2014": "Park IM, Meister MLR, Huk AC, Pillow JW (2014). Encoding and decoding in parietal cortex "
    "during sensorimotor decision-making. Nature Neuroscience 17:1395-1403.",
    "Pospisil and Bair, 2021": "Pospisil DA, Bair W (2021). The unbiased estimation of the fraction of variance "
    "explained by a model. PLOS Computational Biology 17:e1009212.",
    "Saravanan and others, 2020": "Saravanan V, Berman GJ, Sober SJ (2020). Application of the hierarchical bootstrap "
    "to multi-level data in neuroscience. Neurons, Behavior, Data Analysis, and Theory 3(5).",
    "Simes, 1986": "Simes RJ (1986). An improved Bonferroni procedure for multiple tests of significance. Biometrika "
    "73:751-754.",
    "Simonyan and Zisserman, 2015": "Simonyan K, Zisserman A (2015). Very deep convolutional networks for large-scale "
    "image recognition. International Conference on Learning Representations.",
    "Tolooshams and others, 2025": "Tolooshams B, Matias S, Wu H, Temereanca S, Uchida N, Murthy VN, Masset P, Ba D "
    "(2025). Interpretable deep learning for deconvolutional analysis of neural signals. Neuron 113:1151-1168.",
    "Walker and others, 2019": "Walker EY, Sinz FH, Cobos E, Muhammad T, Froudarakis E, Fahey PG, and others (2019). "
    "Inception loops discover what excites neurons most using deep predictive models. Nature Neuroscience "
    "22:2060-2065.",
    "Willeke and others, 2022": "Willeke KF, Fahey PG, Bashiri M, Pede L, Burg MF, Blessing C, and others (2022). The "
    "Sensorium competition on predicting large-scale mouse primary visual cortex activity. arXiv:2206.08666.",
}


def cited_in(text: str) -> list[str]:
    return [paper for citation, paper in REFERENCES.items() if citation in text]
