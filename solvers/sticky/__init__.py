"""Uncertainty that sticks, beyond the reach of a tree. docs/sticky.md has the method.

    stages                            where the default methods hand over
    cutting_planes                    the method `point-sets`
    static_phases, partial_phases     how it shares out the time
    standings                         how far it has come
    undiscounted                      its stand-in where there is neither a horizon nor a discount
    responses                         the worst case of a given controller

Nature on a list of points, which gives controllers and upper bounds:

    priors, scenarios, static_game    under full stickiness
    partial_game, point_lists         under partial stickiness
    clustering, short_lists, race     shorter lists, and which of them gets the time
    first_points                      where to begin

A controller against all of U, which gives lower bounds and new points:

    coordinates, cells                what a certificate holds
    cell_points                       points in its cells
    evaluation, descent               the value in single models, and local searches for the worst
    static_response                   under full stickiness
    tracing, partial_response         under partial stickiness
"""
