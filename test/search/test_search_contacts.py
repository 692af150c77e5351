"""Sightings become one contact for each person, announced on the evidence."""

from dataclasses import replace

import numpy as np
import pytest
from search_kit import (
    GROUND,
    STRONG,
    WEAK,
    boxes_of,
    fly,
    fly_simulated,
    frame_at,
    pipeline_in,
    places_m,
    scored,
)

from uav_detection.detect.boxes import Boxes
from uav_detection.errors import InputError
from uav_detection.frame import Frame
from uav_detection.geo.pose import GroundHint, Sigmas
from uav_detection.geo.terrain import Terrain
from uav_detection.search.pipeline import Settings
from uav_detection.search.records import UNKNOWN_HEIGHT_SIGMA_M
from uav_detection.sim.flight import Flight, FlightSettings
from uav_detection.sim.scene import Person, generated_scene


@pytest.fixture
def pipeline(tmp_path):
    with pipeline_in(tmp_path / "mission") as pipeline:
        yield pipeline


def test_one_person_over_two_passes_is_one_contact_with_one_id(pipeline):
    first = fly(pipeline, [(5, 2, STRONG)])
    second = fly(pipeline, [(5, 2, STRONG)], east_m=20, start_s=30, error_m=(1.5, -1))
    announced = [contact.id for result in first + second for contact in result.announced]
    (contact,) = pipeline.mission.contacts()
    assert announced == [contact.id] == ["C1"]
    assert contact.sighting_count == len(pipeline.mission.sightings("C1")) == 20
    assert contact.miss_count == 0
    assert np.hypot(*(places_m([contact])[0] - (5, 2))) < 1.0
    assert {new: old for result in second for new, old in result.merged.items()} == {"C2": "C1"}


def test_a_clear_person_is_announced_while_still_in_view(pipeline):
    results = [result for result in fly(pipeline, [(0, 0, STRONG)]) if result.sightings]
    assert results[2].announced


def test_a_weak_box_seen_again_and_again_is_announced(pipeline):
    fly(pipeline, [(0, 0, WEAK)])
    assert len(pipeline.mission.reported()) == 1


@pytest.mark.parametrize("step", [6, 10, 15])
def test_a_box_seen_once_on_well_covered_ground_is_kept_but_not_announced(pipeline, step):
    fly(pipeline, lambda now: [(0, 0.7, 0.95)] * (now == step))
    (contact,) = pipeline.mission.contacts()
    assert not contact.announced
    assert contact.confidence < 0.5
    assert contact.miss_count == 9
    assert pipeline.mission.picture_file(contact.picture.path).is_file()


def test_someone_seen_clearly_through_a_gap_in_the_trees_is_announced(pipeline):
    fly(pipeline, lambda now: [(0, 0, 0.85)] * (now in (9, 10, 11)))
    assert len(pipeline.mission.reported()) == 1


def test_misses_count_only_while_the_spot_is_in_view(pipeline):
    fly(pipeline, [(0, 0, STRONG)])
    before = pipeline.mission.contact("C1")
    fly(pipeline, [], east_m=32, start_s=30)
    assert pipeline.mission.contact("C1") == before
    fly(pipeline, [], east_m=10, start_s=60)
    after = pipeline.mission.contact("C1")
    assert after.miss_count >= 9
    assert after.confidence < before.confidence
    assert after.announced


def test_hours_of_empty_hovering_do_not_hide_someone_who_steps_out(pipeline):
    for step in range(206):
        pipeline.record(frame_at(step), boxes_of([(3, 3, STRONG)] * (step >= 200)))
    assert len(pipeline.mission.reported()) == 1


@pytest.mark.parametrize("overlapping_photos", [0, 2])
def test_a_person_in_only_one_photo_is_announced(pipeline, overlapping_photos):
    pipeline.begin("card", "card", stills=True)
    pipeline.record(frame_at(0), boxes_of([(0, 0, STRONG)]))
    for step in range(overlapping_photos):
        pipeline.record(frame_at(3 + 3 * step, north_m=6 + 6 * step), Boxes.of())
    pipeline.finish()
    assert len(pipeline.mission.reported()) == 1


@pytest.mark.parametrize("apart_m", [22, 30, 38])
def test_parallax_does_not_join_two_people_in_photos_of_different_ground(pipeline, apart_m):
    pipeline.begin("card", "card", stills=True)
    people = [(25, 14, STRONG), (25, 14 + apart_m, STRONG)]
    for step, north_m in enumerate((0, 50)):
        pipeline.record(frame_at(3 * step, north_m=north_m), boxes_of(people, north_m=north_m))
    pipeline.finish()
    assert len(pipeline.mission.reported()) == 2


def test_sinking_to_take_off_height_over_a_valley_keeps_the_measured_depth(pipeline):
    """The person is 30 m below the take-off point, and the aircraft ends 1 m above it."""
    for step, height_m in enumerate(np.linspace(40, 1, 20)):
        north_m, ground = step - 10.0, GroundHint.takeoff(600.0, 100.0)
        frame = frame_at(0.5 * step, 0, north_m, height_m, ground=ground)
        pipeline.record(frame, boxes_of([(18, 0, STRONG)], 0, north_m, height_m + 30, size_m=1.5))
    pipeline.finish()
    (contact,) = pipeline.mission.reported()
    assert np.hypot(*(places_m([contact])[0] - (18, 0))) < min(2, contact.position.radius95_m)


@pytest.mark.parametrize(("size_m", "announced"), [(0.08, 0), (0.4, 1), (2.2, 1), (6.0, 0)])
def test_impossible_ground_sizes_are_kept_but_never_announced(pipeline, size_m, announced):
    fly(pipeline, [(0, 0, 0.99)], size_m=size_m)
    (contact,) = pipeline.mission.contacts()
    assert contact.announced == announced
    assert pipeline.mission.sightings(contact.id)[0].length_m == pytest.approx(size_m, rel=0.01)


def test_an_unsure_height_excuses_an_odd_size(pipeline):
    fly(pipeline, [(0, 0, STRONG)], size_m=4.2, ground=GroundHint.takeoff(600.0, 800.0))
    assert len(pipeline.mission.reported()) == 1


@pytest.mark.parametrize("working_score", [0.05, 0.3, 0.7])
def test_thresholds_follow_the_working_score(tmp_path, working_score):
    odds = working_score / (1 - working_score) * np.array([0.8, 0.5])
    above, below = odds / (1 + odds)
    with pipeline_in(tmp_path, working_score=working_score) as pipeline:
        fly(pipeline, [(-10, 0, above), (10, 0, below)])
        assert [contact.announced for contact in pipeline.mission.contacts()] == [True, False]


def test_sensitivity_announces_weaker_contacts(tmp_path):
    with pipeline_in(tmp_path, settings=Settings(sensitivity=3)) as pipeline:
        fly(pipeline, [(0, 0, 0.13)])
        assert len(pipeline.mission.reported()) == 1


@pytest.mark.parametrize("shift_m", [(1, 0), (-1.4, 0.3), (0, 1), (2, -2)])
def test_a_group_1_m_apart_keeps_its_ids_when_the_next_pass_is_shifted(pipeline, shift_m):
    group = [(east, north, STRONG) for east in range(4) for north in range(3)]
    first = fly(pipeline, group)
    second = fly(pipeline, group, east_m=15, start_s=40, error_m=shift_m)
    assert len(pipeline.mission.contacts()) == 12
    ids = [
        [sighting.contact_id for sighting in results[11].sightings] for results in (first, second)
    ]
    assert ids[0] == ids[1]


def test_two_boxes_in_one_frame_are_never_one_contact(pipeline):
    rng = np.random.default_rng(0)
    crowd = np.column_stack([rng.uniform(-4, 4, (25, 2)), rng.uniform(0.15, 0.9, 25)])
    for start_s in (0, 30, 60):
        fly(
            pipeline,
            lambda _: crowd[rng.random(25) < 0.6],
            start_s=start_s,
            error_m=lambda _: rng.normal(0, 0.5, 2),
        )
    pairs = [(sighting.frame_id, sighting.contact_id) for sighting in pipeline.mission.sightings()]
    assert len(set(pairs)) == len(pairs) > 300
    assert sum(contact.sighting_count for contact in pipeline.mission.contacts()) == len(pairs)


def test_groups_in_simulated_flights_are_counted_right(tmp_path):
    rng = np.random.default_rng(1)
    for seed in range(6):
        centres_m = np.array([(-30, 0), (0, 10), (30, -5)]) + rng.uniform(-5, 5, (3, 2))
        people = [
            Person(east + i % 3, north + i // 3, (0.6, 0.6))
            for east, north in centres_m
            for i in range(5)
        ]
        scene = replace(generated_scene(seed), people=people)
        with pipeline_in(tmp_path / str(seed)) as pipeline:
            fly_simulated(pipeline, Flight(scene, seed=seed), rng, seen_share=0.9)
            assert len(pipeline.mission.reported()) == 15


def test_a_walker_passing_someone_still_is_followed_to_where_last_seen(pipeline):
    results = fly(pipeline, lambda step: [(-8 + 0.85 * step, 0, STRONG), (0, 1, STRONG)])
    walker, still = sorted(pipeline.mission.contacts(), key=lambda contact: not contact.moving)
    assert walker.moving
    assert not still.moving
    last_step = max(
        i for i, r in enumerate(results) for s in r.sightings if s.contact_id == walker.id
    )
    assert places_m([walker, still]) == pytest.approx(
        np.array([(-8 + 0.85 * last_step, 0), (0, 1)]), abs=0.1
    )


def test_a_walker_is_recognised_on_the_next_lane(pipeline):
    fly(pipeline, lambda step: [(1.2 * 0.6 * step, 0, STRONG)])
    fly(pipeline, lambda step: [(1.2 * (25 + 0.6 * step), 0, STRONG)], east_m=39, start_s=25)
    (walker,) = pipeline.mission.contacts()
    assert places_m([walker])[0, 0] == pytest.approx(1.2 * (25 + 0.6 * 15), abs=1)


def test_shared_errors_do_not_average_away(pipeline):
    sigmas = Sigmas(horizontal_m=3.0)
    for lap in range(8):
        fly(pipeline, [(0, 0, STRONG)], start_s=30 * lap, error_m=(4, 4), sigmas=sigmas)
    (contact,) = pipeline.mission.contacts()
    assert contact.sighting_count > 80
    assert 2.44 * 3.0 < contact.position.radius95_m < 2.6 * 3.0


def test_a_sharp_pass_outweighs_a_vague_one(pipeline):
    fly(pipeline, [(0, 0, STRONG)], error_m=(5, 0), sigmas=Sigmas(horizontal_m=5.0))
    fly(pipeline, [(0, 0, STRONG)], start_s=30, sigmas=Sigmas(horizontal_m=0.05))
    (contact,) = pipeline.mission.contacts()
    assert np.hypot(*places_m([contact])[0]) < 0.05
    assert contact.position.radius95_m < 1.2


@pytest.mark.parametrize("hills", [False, True])
def test_exact_poses_place_people_within_5_cm(tmp_path, request, hills):
    dem = request.getfixturevalue("shared_data") / "geo/hills-dem.tif" if hills else None
    scene = generated_scene(3, dem=dem)
    with pipeline_in(tmp_path, Terrain(dem)) as pipeline:
        fly_simulated(pipeline, Flight(scene, FlightSettings().exact()))
        result = scored(pipeline.mission.reported(), scene)
    assert result.outcomes == ["found"] * 6
    assert result.errors_m.max() < 0.05


def test_only_person_like_classes_make_contacts_and_two_labels_make_one(tmp_path):
    names = ("pedestrian", "people", "bicycle", "car")
    boxes = Boxes.of(
        [[900, 500, 930, 530], [901, 500, 931, 530], [300, 300, 330, 330]], 0.9, [0, 1, 2], names
    )
    with pipeline_in(tmp_path, class_names=names) as pipeline:
        result = pipeline.record(frame_at(0), boxes)
        pipeline.finish()
        assert len(result.detections.shown) == 3
        assert [contact.label for contact in pipeline.mission.contacts()] == ["pedestrian"]


def test_a_model_with_no_class_for_people_is_refused(tmp_path):
    with pytest.raises(InputError, match="no class for people among car, manhole"):
        pipeline_in(tmp_path, class_names=("car", "manhole"))


def test_a_sighting_with_no_pose_keeps_its_picture_and_reason(pipeline):
    for step in range(10):
        frame = Frame.from_pixels(GROUND, 0.2 * step, str(step), reason="the attitude is stale")
        pipeline.record(frame, boxes_of([(0, 0, STRONG), (2, 0, STRONG)], north_m=step))
    contacts = pipeline.mission.contacts()
    assert [(c.announced, c.position, c.reason, c.sighting_count) for c in contacts] == [
        (True, None, "the attitude is stale", 10)
    ] * 2
    assert all(pipeline.mission.picture_file(c.picture.path).is_file() for c in contacts)
    assert pipeline.mission.reported() == []


def test_photos_with_no_position_never_share_a_contact(pipeline):
    pipeline.begin("card", "card", stills=True)
    for name in "ab":
        pipeline.record(Frame.from_pixels(GROUND, 0, name), boxes_of([(0, 0, STRONG)]))
    assert len(pipeline.mission.contacts()) == 2


def test_a_box_near_the_horizon_has_a_reason_while_its_neighbour_has_a_position(pipeline):
    boxes = Boxes.of([[950, 200, 960, 210], [950, 1000, 966, 1016]], STRONG)
    far, near = pipeline.record(frame_at(0, pitch_deg=-15), boxes).sightings
    assert far.position is None
    assert "horizon" in far.reason
    assert far.picture
    assert near.position


def test_a_frame_far_from_the_mission_gets_no_position(pipeline):
    pipeline.record(frame_at(0), Boxes.of())
    frame = frame_at(1)
    antipode = replace(frame, view=replace(frame.view, lat_deg=-46.5, lon_deg=-171.6))
    (sighting,) = pipeline.record(antipode, boxes_of([(0, 0, STRONG)])).sightings
    assert sighting.position is None
    assert "start another mission" in sighting.reason


@pytest.mark.parametrize("jump_s", [-5000.0, 5000.0])
def test_a_clock_jump_in_mid_pass_makes_no_second_contact(pipeline, jump_s):
    for step, north_m in enumerate(range(-30, 30, 3)):
        frame = frame_at(0.6 * step + jump_s * (step > 10), north_m=north_m)
        pipeline.record(frame, boxes_of([(0, 0, STRONG)], north_m=north_m))
    assert len(pipeline.mission.contacts()) == 1
    assert {frame.leg for frame in pipeline.mission.frames()} == {1, 2}


def test_a_waiting_contact_is_announced_when_telemetry_dies(pipeline):
    pipeline.record(frame_at(0), boxes_of([(0, 0, STRONG)]))
    results = [
        pipeline.record(Frame.from_pixels(GROUND, t, str(t)), Boxes.of()) for t in range(1, 8)
    ]
    assert [contact.id for result in results for contact in result.announced] == ["C1"]


def test_a_faint_box_nearby_hardly_moves_a_clear_contact(pipeline):
    fly(pipeline, [(0, 0, STRONG)])
    fly(pipeline, lambda step: [(3, 0, 0.16)] * (step == 10), start_s=30)
    assert np.hypot(*places_m(pipeline.mission.reported())[0]) < 0.4


def test_a_height_above_take_off_is_not_passed_off_as_a_height_above_the_sea(pipeline):
    fly(pipeline, [(0, 0, STRONG)], sigmas=Sigmas(vertical_m=np.inf))
    (contact,) = pipeline.mission.reported()
    assert contact.position.sigma_up_m == pytest.approx(UNKNOWN_HEIGHT_SIGMA_M)
    assert contact.position.radius95_m < 3
