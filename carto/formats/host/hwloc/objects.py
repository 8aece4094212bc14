"""What every <object> has."""

from carto.formats.host.xml_tree import Element
from carto.formats.values import label


def infos(element: Element) -> dict[str, str]:
    return {
        info.attributes.get("name", ""): label(info.attributes.get("value", "").strip())
        for info in element.each("info")
    }
