from pathlib import Path

from thumbnails import thumbnail


def test_a_masks_thumbnail_has_only_the_masks_values():
    small = thumbnail(str(Path(__file__).with_name("mask.png")), 4)
    assert small.unique().tolist() == [0, 255]
