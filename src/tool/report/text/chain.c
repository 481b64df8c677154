#include "tool/report/text/chain.h"

#include "common/format/scheduling.h"
#include "tool/analysis/frames.h"
#include "tool/analysis/links/links.h"
#include "tool/report/text/place.h"
#include "tool/report/text/section.h"
#include "tool/util/text.h"

enum {
    SHOWN_HOPS = 12
};

static const double SHOWN_SHARE = 0.05;

/* The words before the one that was waited for. */
static const char *const WORDS[LINK_KIND_COUNT] = {
    [LINK_LOCK] = "for a lock held by ",
    [LINK_FILE_LOCK] = "for a file lock held by ",
    [LINK_CONDITION] = "for ",
    [LINK_SEMAPHORE] = "for ",
    [LINK_FUTEX] = "for ",
    [LINK_EVENTFD] = "for ",
    [LINK_PIPE] = "on a pipe for ",
    [LINK_SOCKET] = "on a socket for ",
    [LINK_SIGNAL] = "for a signal from ",
    [LINK_EXIT] = "for the end of ",
    [LINK_START] = "to be started by ",
    [LINK_STOP] = "after being stopped by ",
    [LINK_PREEMPTION] = "for a CPU that was taken by ",
};

static bool holds_gil(const struct why_hop *hop)
{
    return hop->basis == HOP_LINK && hop->via == LINK_LOCK &&
           !g_strcmp0(hop->object, WAIT_CALL_GIL);
}

static const char *hop_words(const struct why_hop *hop)
{
    if (hop->basis != HOP_LINK)
        return "for ";
    return holds_gil(hop) ? "for the GIL, held by " : WORDS[hop->via];
}

bool thread_is_unnamed(const struct thread *thread)
{
    return !thread->is_main && !thread->is_fiber &&
           g_str_has_prefix(thread->process->name, thread->name);
}

char *thread_words(const struct thread *thread, bool names_process)
{
    const struct process *process = thread->process;
    GString *text = g_string_new(thread->name);
    if (thread_is_unnamed(thread))
        g_string_printf(text, "thread %u", thread->tid);
    if (names_process && thread->is_main && g_str_has_prefix(process->name, thread->name))
        g_string_append_printf(text, " (process %u)", process->pid);
    else if (names_process)
        g_string_append_printf(text, " (process %u, %s)", process->pid, process->name);
    return g_string_free(text, false);
}

static void append_thread(GString *text, const struct why_chain *chain, const struct thread *thread)
{
    g_autofree char *words = thread_words(thread, chain->has_other_processes);
    g_string_append(text, words);
}

static void append_ending(GString *text, const struct why_hop *unseen)
{
    if (!unseen->place.stack)
        return;
    g_string_append(text,
                    unseen->via == LINK_STOP ? "; it sent the signal" : "; it ended the wait");
    place_append_location(text, &unseen->place);
}

/* What the user's nearest frame called, if that has a name and the place does not give it. */
static const char *callee_of_user(const struct stack *stack)
{
    const struct stack *user = stack_user_frame(stack);
    if (stack_library_call(stack, user))
        return NULL;
    while (stack != user && stack->caller != user)
        stack = stack->caller;
    return stack != user && stack->frame->function->is_named ? stack->frame->function->name : NULL;
}

static void append_doing(GString *text, const struct why_chain *chain, const struct why_hop *hop)
{
    place_append(text, &hop->place);
    /* What keeps the GIL is one call that never returns to the interpreter. */
    const char *callee = holds_gil(hop) ? callee_of_user(hop->place.stack) : NULL;
    if (callee)
        g_string_append_printf(text, ", in its call of %s", callee);
    if (hop->peer)
        g_string_append_printf(text, ", for %s, outside the recording", hop->peer);
    if (chain->is_circle && hop == chain_root(chain))
        g_string_append(text, ", held by one of these: a deadlock");
}

static void append_root(GString *text, const struct why_chain *chain, const struct why_hop *root)
{
    g_string_append(text, root->is_unseen ? ", which no sample caught" : ", which was ");
    if (root->is_unseen)
        append_ending(text, root);
    else
        append_doing(text, chain, root);
}

static void append_others(GString *text, const struct why_chain *chain)
{
    if (chain->other_threads > 0)
        g_string_append_printf(text, ", counting %u other thread%s that did the same",
                               chain->other_threads, chain->other_threads == 1 ? "" : "s");
}

static void append_shares(GString *text, const struct why_chain *chain)
{
    g_string_append_printf(text, ". That was %.0f%% of this wait", 100 * chain->share);
    append_others(text, chain);
    if (chain->queued_share >= SHOWN_SHARE)
        g_string_append_printf(text, "; another %.0f%% went to its waits for a CPU",
                               100 * chain->queued_share);
}

char *chain_words_traced(const struct why_chain *chain)
{
    guint count = chain->hops->len - (chain_root(chain)->basis == HOP_MEANWHILE);
    if (count == 0)
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "waited %s ", text_duration((int64_t)chain->wait_ns).text);
    for (guint i = 0; i < count; i++) {
        const struct why_hop *hop = chain_hop(chain, i);
        if (i == SHOWN_HOPS && count > i + 2) {
            g_string_append_printf(text, ", which led through %u more threads to ", count - i - 1);
            hop = chain_hop(chain, i = count - 1);
        } else {
            g_string_append(text, i > 0 ? ", which waited " : "");
            g_string_append(text, hop_words(hop));
        }
        if (!hop->thread) {
            g_string_append_printf(text, "%s, outside the recording", hop->peer);
            return g_string_free(text, false);
        }
        append_thread(text, chain, hop->thread);
    }
    append_root(text, chain, chain_hop(chain, count - 1));
    if (count == chain->hops->len)
        append_shares(text, chain);
    return g_string_free(text, false);
}

char *chain_words_meanwhile(const struct why_chain *chain)
{
    const struct why_hop *root = chain_root(chain);
    if (root->basis != HOP_MEANWHILE)
        return NULL;
    GString *text = g_string_new(NULL);
    append_thread(text, chain, root->thread);
    g_string_append(text, " was ");
    place_append(text, &root->place);
    g_string_append_printf(text, ", for %.0f%% of this time and %.0f%% of other time",
                           100 * chain->share, 100 * chain->usual_share);
    append_others(text, chain);
    g_string_append(text, chain->shares_mmap_lock
                              ? ". Both need the process's mmap lock, but no link was traced"
                              : ". That is a coincidence in time; no link was traced");
    return g_string_free(text, false);
}

void chain_append_awaited(GString *text, const struct why_chain *chain, guint index)
{
    const struct why_hop *hop = index < chain->hops->len ? chain_hop(chain, index) : NULL;
    if (!hop || hop->basis == HOP_MEANWHILE)
        return;
    bool is_link = hop->basis == HOP_LINK;
    if (is_link && hop->via <= LINK_FILE_LOCK)
        g_string_append(text, ", held by ");
    else if (is_link && hop->via == LINK_PREEMPTION)
        g_string_append(text, ", taken by ");
    else
        g_string_append_printf(text, ", %s", hop_words(hop));
    if (hop->thread)
        append_thread(text, chain, hop->thread);
    else
        g_string_append_printf(text, "%s, outside the recording", hop->peer);
}

char *chain_words_hop(const struct why_chain *chain, guint index)
{
    const struct why_hop *hop = chain_hop(chain, index);
    GString *text = g_string_new(hop->basis == HOP_MEANWHILE ? "meanwhile " : "");
    if (hop->is_unseen) {
        g_string_append(text, "caught by no sample");
        append_ending(text, hop);
    } else {
        append_doing(text, chain, hop);
    }
    chain_append_awaited(text, chain, index + 1);
    if (hop->basis == HOP_MEANWHILE)
        g_string_append(text, "; no link was traced");
    return g_string_free(text, false);
}

static void keys_of_hop(struct json *json, const struct why_hop *hop)
{
    if (hop->thread) {
        keys_of_thread(json, hop->thread->process, hop->thread);
    } else {
        for (const char *const *key =
                 (const char *const[]){"pid", "process", "thread", "thread_id", "tid", NULL};
             *key; key++)
            json_put_null(json, *key);
    }
    struct why_place nowhere = {.kind = WHY_OTHER};
    keys_of_place(json, hop->thread ? &hop->place : &nowhere);
    json_put_string(json, "link", hop->basis == HOP_MEANWHILE ? "meanwhile" : "traced");
    json_put_string(json, "via",
                    hop->basis == HOP_LINK      ? link_kind_name(hop->via)
                    : hop->basis == HOP_CONTEXT ? "context"
                                                : NULL);
    json_put_string(json, "object", hop->object);
    json_put_string(json, "peer", hop->peer);
}

static void keys_of_root(struct json *json, const struct why_chain *chain)
{
    keys_of_hop(json, chain_root(chain));
    json_put_double(json, "share", chain->share);
}

static void put_hops(struct json *json, const struct why_chain *chain)
{
    json_put_array(json, "chain");
    for (guint i = 0; chain && i < chain->hops->len; i++) {
        json_begin_object(json);
        keys_of_hop(json, chain_hop(chain, i));
        json_end_object(json);
    }
    json_end_array(json);
}

void keys_of_chains(struct json *json, const struct why_cause *cause)
{
    const struct why_chain *chains = cause_heaviest_chain(cause);
    if (chains) {
        json_put_object(json, "root");
        keys_of_root(json, chains);
        json_end_object(json);
    } else {
        json_put_null(json, "root");
    }
    put_hops(json, chains);
    json_put_array(json, "other_roots");
    for (guint i = 1; chains && i < cause->chains->len; i++) {
        json_begin_object(json);
        keys_of_root(json, &chains[i]);
        put_hops(json, &chains[i]);
        json_end_object(json);
    }
    json_end_array(json);
}
