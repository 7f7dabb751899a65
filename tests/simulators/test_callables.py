from dataclasses import dataclass

from stochcal.simulators.callables import fingerprint
from stochcal.study.simulators import PythonSimulator


@dataclass
class Model:
    rate: float

    def simulate(self, parameters: dict, rng: object) -> float:
        return self.rate * parameters["a"]


def test_a_method_of_an_annotated_class_is_known_by_its_objects_values():
    first, again, other = (
        fingerprint(PythonSimulator(python=Model(rate).simulate).python)[0] for rate in (1, 1, 2)
    )
    assert first == again != other
