"""The adapters' settings."""

from abreast.adapters.pfnet import Pfnet
from abreast.api.config import Config
from tests.builders import GROUP


def test_pfnet_reads_the_configured_prefix_and_no_other():
    config = Config.model_validate({"adapterSettings": {"pfnetPrefix": "example.com/team"}})
    adapter, usual = Pfnet(config.adapter_settings), Config().adapter_settings.pfnet_prefix

    joining = adapter.join({}, {"example.com/team-name": "a", "example.com/team-size": "3"})

    assert (joining.labels[GROUP], joining.size) == ("a", 3)
    assert adapter.join({}, {f"{usual}-name": "a", f"{usual}-size": "3"}) is None
