// Linking this target makes a program that runs out of memory say so and exit 1. It has no interface.
#pragma once
