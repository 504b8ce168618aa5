"""The twelve datasets of NumPyro's examples. `shardwell.arrays` reads them through NumPyro's interface."""

from shardwell.datasets.numpyro.archives import covtype, dipper_vole
from shardwell.datasets.numpyro.digits import mnist
from shardwell.datasets.numpyro.particles import higgs
from shardwell.datasets.numpyro.pickled import jsb_chorales, nine_mers
from shardwell.datasets.numpyro.tables import baseball, boston_housing, lynxhare, mortality, sp500, ucbadmit

__all__ = [
    "baseball",
    "boston_housing",
    "covtype",
    "dipper_vole",
    "higgs",
    "jsb_chorales",
    "lynxhare",
    "mnist",
    "mortality",
    "nine_mers",
    "sp500",
    "ucbadmit",
]
