import pytest
from cpuburst.policy.pods import parse_pod_filter
from cpuburst.util.errors import BadInput

PODS = [("shop", "web"), ("shop", "web-1"), ("shop-2", "web")]


@pytest.mark.parametrize(
    ("namespace", "pod", "admitted", "text"),
    [
        (None, None, PODS, ""),
        ("", " ", PODS, ""),
        ("shop", None, PODS[:2], "namespace shop"),
        (None, " shop/web\n", PODS[:1], "pod shop/web"),
        ("shop", "shop/web", PODS[:1], "pod shop/web"),
        ("shop", "web", PODS[:1], "pod shop/web"),
    ],
)
def test_names_are_matched_exactly(namespace, pod, admitted, text):
    only = parse_pod_filter(namespace, pod)
    assert ([each for each in PODS if only.admits(*each)], str(only)) == (admitted, text)


@pytest.mark.parametrize(
    ("namespace", "pod", "message"),
    [
        ("shop-*", None, "--namespace: 'shop-*' is not the exact name"),
        ("a,b", None, "--namespace: 'a,b' is not the exact name"),
        (None, "web", "--pod: 'web' is not NAMESPACE/NAME"),
        (None, "shop/", "--pod: 'shop/' is not NAMESPACE/NAME"),
        ("shop", "/web", "--pod: '/web' is not NAMESPACE/NAME"),
        (None, "shop/web/app", "--pod: 'shop/web/app' is not NAMESPACE/NAME"),
        ("pay", "shop/web", "--pod: 'shop/web' is not in 'pay', which --namespace names"),
    ],
)
def test_what_no_pod_can_match_is_refused(namespace, pod, message):
    with pytest.raises(BadInput) as error:
        parse_pod_filter(namespace, pod)
    assert str(error.value).startswith(message)
