"""What carto calls its things in Kubernetes. deploy/kubernetes spells them too."""

DOMAIN = "carto.hw"
NEEDS_ANNOTATION = f"{DOMAIN}/needs"
GROUP_LABEL = f"{DOMAIN}/group"


def group_key(namespace: str, group: str) -> str:
    return f"{namespace}/{group}"
