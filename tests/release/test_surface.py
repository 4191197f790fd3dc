from tests.release.surface import LISTING, surface


def test_the_public_surface_is_the_listed_one():
    """A line may be added, or gain an optional argument: run `python -m tests.release.surface`. None may go."""
    assert surface() == LISTING.read_text().splitlines()
