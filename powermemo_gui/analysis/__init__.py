"""Attribution: a run file in, frozen tables out."""
