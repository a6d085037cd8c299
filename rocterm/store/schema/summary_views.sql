-- The summaries of schema version 3. Their total_duration and average are in microseconds.

CREATE VIEW top_kernels AS
SELECT display_name AS name, count(*) AS total_calls, sum("end" - start) / 1e3 AS total_duration,
    sum("end" - start) / count(*) / 1e3 AS average,
    1e2 * sum("end" - start) / (SELECT sum("end" - start) FROM rocpd_kernel_dispatch) AS percentage
FROM rocpd_kernel_dispatch JOIN rocpd_info_kernel_symbol symbol ON symbol.id = kernel_id
GROUP BY 1 ORDER BY 3 DESC;

CREATE VIEW top AS
WITH work (name, ns) AS (
    SELECT display_name, "end" - start
    FROM rocpd_kernel_dispatch JOIN rocpd_info_kernel_symbol symbol ON symbol.id = kernel_id
    UNION ALL SELECT string, "end" - start FROM rocpd_memory_copy JOIN rocpd_string text ON text.id = name_id
    UNION ALL SELECT string, "end" - start FROM rocpd_region JOIN rocpd_string text ON text.id = name_id
)
SELECT name, count(*) AS total_calls, sum(ns) / 1e3 AS total_duration, sum(ns) / count(*) / 1e3 AS average,
    1e2 * sum(ns) / (SELECT sum(ns) FROM work) AS percentage
FROM work GROUP BY 1 ORDER BY 3 DESC;

CREATE VIEW busy AS
WITH work AS (
    SELECT agent_id, start, "end" FROM rocpd_kernel_dispatch
    UNION ALL SELECT dst_agent_id, start, "end" FROM rocpd_memory_copy
), wall (ns) AS (SELECT max("end") - min(start) FROM work)
SELECT agent_id, type, sum("end" - start) AS GpuTime, ns AS WallTime, 1.0 * sum("end" - start) / ns AS Busy
FROM work JOIN rocpd_info_agent agent ON agent.id = agent_id, wall
GROUP BY agent_id;
