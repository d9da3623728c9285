"""Long horizons where nature sees less than all, so that both players hide something.

Each player learns a small stochastic controller by exploitability descent (Lockhart et al. 2019): gradient steps on
what the controller earns against the opponent's best response. Against a fixed controller the opponent faces a POMDP,
and a certificate of that POMDP's value proves one end.

    scope        the questions that it is for
    game         the game as arrays, in one form for both players
    cells        where the variables that can stick are cut
    controller   a controller's probabilities, and their gradient steps
    policies     the policy that it becomes
    opponent     a smoothed best response, which follows the controller and gives its gradient
    learning     one player's schedule of steps, and the growth of its controller
    side         one player's round of learning and proving
    descent      the method
    evaluation   the worst case of a given controller
    stages       where the default methods hand over to both
"""
