"""What a case is, and the fixed cases of the race."""

from dataclasses import dataclass

from benchmarks.data import Generated, Real

# Each way of calling fastknn, and the job that a peer must do to match it.
JOBS = {
    "query": "search",
    "query_self": "self",
    "KNNClassifier": "classify",
    "KNNRegressor": "regress",
    "NearestNeighbors": "search",
    "KNeighborsClassifier": "classify",
    "KNeighborsRegressor": "regress",
    "select_k": "select",
}


@dataclass(frozen=True)
class Case:
    name: str
    data: Real | Generated
    goals: tuple[float, float] = (1, 2)  # the least acceptable ratio, and the target
    k: int = 10
    metric: str = "euclidean"
    p: float = 2
    call: str = "query"
    one_row: bool = False  # time single-row calls on a built index, not build plus batch
    avx2: bool = False  # hold fastknn and OpenBLAS to AVX2, and race faiss alone

    @property
    def job(self) -> str:
        return JOBS[self.call]

    @property
    def on_itself(self) -> bool:
        """Whether the training rows are also the queries."""
        return self.job in ("self", "select")


SIFT, WORDNET, GEONAMES = Real("sift"), Real("wordnet_minilm"), Real("geonames", "float64")
GAUSS768 = Generated("normal", 50_000, 768, 5_000)
UNIFORM3 = Generated("uniform", 1_000_000, 3, 500_000, "float64")

GROUPS = {
    "dense": [
        Case("fashion", Real("fashion_mnist"), (6, 20)),
        Case("sift", SIFT, (5, 10)),
        Case("wordnet", WORDNET, (4, 5), metric="cosine"),
        Case("gauss32", Generated("normal", 100_000, 32, 10_000), (5, 8)),
        Case("gauss128", Generated("normal", 100_000, 128, 10_000), (5, 7)),
        Case("gauss768", GAUSS768, (4.5, 6)),
    ],
    "low": [
        Case("uniform3", UNIFORM3, (5, 8)),
        Case("uniform3-k1", UNIFORM3, (4, 6), k=1),
        Case("geonames", GEONAMES, (3, 4)),
        Case("skin", Real("skin", "float64"), (3, 4)),
    ],
    "tabular": [
        Case("gauss8", Generated("normal", 100_000, 8, 10_000), (3, 5)),
        Case("shuttle", Real("shuttle"), (2, 3)),
        Case("letter", Real("letter"), (3, 5)),
        Case("covertype", Real("covertype"), (2, 3)),
        Case("covertype-std", Real("covertype", standardized=True), (2, 4)),
    ],
    "modes": [
        Case("sift-k100", SIFT, (3, 6), k=100),
        Case("sift-l1", Real("sift", queries=2_000), (5, 12), metric="manhattan"),
        Case("wordnet-self", WORDNET, (4, 8), k=15, metric="cosine", call="query_self"),
        Case("geonames-haversine", Real("geonames", "float64", radians=True), (30, 60), metric="haversine"),
    ],
    "one": [
        Case("one-optdigits", Real("optdigits"), (2, 4), k=5, one_row=True),
        Case("one-geonames", GEONAMES, (1.25, 2), k=5, one_row=True),
        Case("one-wordnet", WORDNET, (2, 3), k=5, one_row=True),
        Case("one-sift", SIFT, (2, 4), k=5, one_row=True),
    ],
    "avx2": [Case("sift-avx2", SIFT, (2, 2), avx2=True)],
}
