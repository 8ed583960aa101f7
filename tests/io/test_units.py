import pint
import pytest

from napari_fcm.engine import units


def test_the_usual_units_are_as_pint_has_them():
    registry = pint.UnitRegistry()
    for unit in units._UNITS:
        base = "m" if units.is_length(unit) else "s"
        assert units.factor(unit, base) == pytest.approx(
            registry.Quantity(1, units.full_name(unit)).m_as(base)
        )


@pytest.mark.parametrize("name", ["um", "Microns", "micrometres", "\\u00B5m", "μm", "MICROMETER"])
def test_spellings(name):
    assert units.symbol(name) == "µm"


@pytest.mark.parametrize("name", ["sections", "s", "1/nm", "9**9**9", "degC", "nan"])
def test_what_is_no_length_does_not_convert_to_one(name):
    with pytest.raises(ValueError, match="cannot convert"):
        units.factor(name, "mm")
