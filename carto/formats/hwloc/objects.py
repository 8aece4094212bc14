"""What every <object> has."""

from carto.formats.values import label
from carto.formats.xml_tree import Element


def infos(element: Element) -> dict[str, str]:
    return {
        info.attributes.get("name", ""): label(info.attributes.get("value", "").strip())
        for info in element.each("info")
    }
