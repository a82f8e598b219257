// Package cluster spreads a service's runs over many machines, with Temporal as
// the scheduler and nothing more. The log stays in the [belay.Store], and the loop
// is the one that runs anywhere else.
//
// A process that takes requests gives its [host.Host] a [Scheduler], and calls
// [host.Host.Recover]. Each session with work to do then has a workflow, which has a
// [Worker] run it, and another if that one dies or freezes. A session stays in one
// pool, which is a set of workers that see the same files. Temporal is told the names
// of the tenant, the session and the pool, and a status.
package cluster
