-- The tables of rocpd schema version 3. ROCm's tools join several files with SELECT *,
-- so the order of the columns is part of the format. Tables that rocterm never fills are here too.

CREATE TABLE rocpd_metadata{{uuid}} (id INTEGER PRIMARY KEY, tag TEXT NOT NULL, value TEXT NOT NULL);
INSERT INTO rocpd_metadata{{uuid}} (tag, value)
VALUES ('schema_version', '3'), ('uuid', '{{uuid}}'), ('guid', '{{guid}}');

CREATE TABLE rocpd_string{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    string TEXT NOT NULL UNIQUE
);

CREATE TABLE rocpd_info_node{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    hash BIGINT NOT NULL UNIQUE, machine_id TEXT NOT NULL UNIQUE, system_name TEXT, hostname TEXT,
    release TEXT, version TEXT, hardware_name TEXT, domain_name TEXT
);

CREATE TABLE rocpd_info_process{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    ppid INTEGER, pid INTEGER NOT NULL, init BIGINT, fini BIGINT, start BIGINT, "end" BIGINT,
    command TEXT, environment JSONB NOT NULL DEFAULT '{}', extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_info_thread{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    ppid INTEGER,
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    tid INTEGER NOT NULL, name TEXT, start BIGINT, "end" BIGINT, extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_info_agent{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    type TEXT, absolute_index INTEGER, logical_index INTEGER, type_index INTEGER, uuid INTEGER,
    name TEXT, model_name TEXT, vendor_name TEXT, product_name TEXT, user_name TEXT,
    extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_info_queue{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    name TEXT, extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_info_stream{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    name TEXT, extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_info_pmc{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    agent_id INTEGER REFERENCES rocpd_info_agent{{uuid}},
    target_arch TEXT, event_code INTEGER, instance_id INTEGER, name TEXT NOT NULL, symbol TEXT NOT NULL,
    description TEXT, long_description TEXT, component TEXT, units TEXT, value_type TEXT, block TEXT,
    expression TEXT, is_constant INTEGER, is_derived INTEGER, extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_info_code_object{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    agent_id INTEGER REFERENCES rocpd_info_agent{{uuid}},
    uri TEXT, load_base BIGINT, load_size BIGINT, load_delta BIGINT, storage_type TEXT,
    extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_info_kernel_symbol{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    code_object_id INTEGER NOT NULL REFERENCES rocpd_info_code_object{{uuid}},
    kernel_name TEXT, display_name TEXT, kernel_object INTEGER, kernarg_segment_size INTEGER,
    kernarg_segment_alignment INTEGER, group_segment_size INTEGER, private_segment_size INTEGER,
    sgpr_count INTEGER, arch_vgpr_count INTEGER, accum_vgpr_count INTEGER,
    extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_track{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER REFERENCES rocpd_info_process{{uuid}},
    tid INTEGER REFERENCES rocpd_info_thread{{uuid}},
    name_id INTEGER REFERENCES rocpd_string{{uuid}},
    extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_event{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    category_id INTEGER REFERENCES rocpd_string{{uuid}},
    stack_id INTEGER, parent_stack_id INTEGER, correlation_id INTEGER,
    call_stack JSONB NOT NULL DEFAULT '{}', line_info JSONB NOT NULL DEFAULT '{}',
    extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_arg{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    event_id INTEGER NOT NULL REFERENCES rocpd_event{{uuid}},
    position INTEGER NOT NULL, type TEXT NOT NULL, name TEXT NOT NULL, value TEXT,
    extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_pmc_event{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    event_id INTEGER REFERENCES rocpd_event{{uuid}},
    pmc_id INTEGER NOT NULL REFERENCES rocpd_info_pmc{{uuid}},
    value REAL, extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_region{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    tid INTEGER NOT NULL REFERENCES rocpd_info_thread{{uuid}},
    start BIGINT NOT NULL, "end" BIGINT NOT NULL,
    name_id INTEGER NOT NULL REFERENCES rocpd_string{{uuid}},
    event_id INTEGER REFERENCES rocpd_event{{uuid}},
    extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_sample{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    track_id INTEGER NOT NULL REFERENCES rocpd_track{{uuid}},
    timestamp BIGINT NOT NULL,
    event_id INTEGER REFERENCES rocpd_event{{uuid}},
    extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_kernel_dispatch{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    tid INTEGER REFERENCES rocpd_info_thread{{uuid}},
    agent_id INTEGER NOT NULL REFERENCES rocpd_info_agent{{uuid}},
    kernel_id INTEGER NOT NULL REFERENCES rocpd_info_kernel_symbol{{uuid}},
    dispatch_id INTEGER NOT NULL,
    queue_id INTEGER NOT NULL REFERENCES rocpd_info_queue{{uuid}},
    stream_id INTEGER NOT NULL REFERENCES rocpd_info_stream{{uuid}},
    start BIGINT NOT NULL, "end" BIGINT NOT NULL, private_segment_size INTEGER,
    group_segment_size INTEGER, workgroup_size_x INTEGER NOT NULL, workgroup_size_y INTEGER NOT NULL,
    workgroup_size_z INTEGER NOT NULL, grid_size_x INTEGER NOT NULL, grid_size_y INTEGER NOT NULL,
    grid_size_z INTEGER NOT NULL,
    region_name_id INTEGER REFERENCES rocpd_string{{uuid}},
    event_id INTEGER REFERENCES rocpd_event{{uuid}},
    extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_memory_copy{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    tid INTEGER REFERENCES rocpd_info_thread{{uuid}},
    start BIGINT NOT NULL, "end" BIGINT NOT NULL,
    name_id INTEGER NOT NULL REFERENCES rocpd_string{{uuid}},
    dst_agent_id INTEGER REFERENCES rocpd_info_agent{{uuid}},
    dst_address INTEGER,
    src_agent_id INTEGER REFERENCES rocpd_info_agent{{uuid}},
    src_address INTEGER, size INTEGER NOT NULL,
    queue_id INTEGER REFERENCES rocpd_info_queue{{uuid}},
    stream_id INTEGER REFERENCES rocpd_info_stream{{uuid}},
    region_name_id INTEGER REFERENCES rocpd_string{{uuid}},
    event_id INTEGER REFERENCES rocpd_event{{uuid}},
    extdata JSONB NOT NULL DEFAULT '{}'
);

CREATE TABLE rocpd_memory_allocate{{uuid}} (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{{guid}}',
    nid INTEGER NOT NULL REFERENCES rocpd_info_node{{uuid}},
    pid INTEGER NOT NULL REFERENCES rocpd_info_process{{uuid}},
    tid INTEGER REFERENCES rocpd_info_thread{{uuid}},
    agent_id INTEGER REFERENCES rocpd_info_agent{{uuid}},
    type TEXT, level TEXT, start BIGINT NOT NULL, "end" BIGINT NOT NULL, address INTEGER,
    size INTEGER NOT NULL,
    queue_id INTEGER REFERENCES rocpd_info_queue{{uuid}},
    stream_id INTEGER REFERENCES rocpd_info_stream{{uuid}},
    event_id INTEGER REFERENCES rocpd_event{{uuid}},
    extdata JSONB NOT NULL DEFAULT '{}'
);
