/* What happened within a few chosen instances: their zones, waits and markers. */
#pragma once

#include "tool/analysis/why/why.h"
#include "tool/util/json.h"

struct timelines *timelines_new(const struct recording *recording);
void timelines_free(struct timelines *timelines);

/* Instances are told apart by address. All are added before the first event. */
void timelines_add_instance(struct timelines *timelines, const struct why_instance *instance);

void timelines_add_zone(struct timelines *timelines, const struct zone_event *zone);
void timelines_add_marker(struct timelines *timelines, const struct marker_event *marker);
void timelines_add_sample(struct timelines *timelines, const struct sample_event *sample);
void timelines_add_stretch(struct timelines *timelines, const struct fiber_event *stretch);

void timeline_write(const struct timelines *timelines, const struct why_instance *instance,
                    struct json *json);
