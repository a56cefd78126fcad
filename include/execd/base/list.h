/* An intrusive circular list. A node that is in no list points at itself. */
#pragma once

#include <stdbool.h>

#include "execd/base/util.h"

struct list {
    struct list *prev, *next;
};

static inline void list_init(struct list *node)
{
    node->prev = node->next = node;
}

static inline bool list_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_remove(struct list *node)
{
    node->prev->next = node->next;
    node->next->prev = node->prev;
    list_init(node);
}

/* Moves an initialised node to the end of `head`, out of any list that it was in. */
static inline void list_append(struct list *head, struct list *node)
{
    list_remove(node);
    node->prev = head->prev;
    node->next = head;
    head->prev->next = node;
    head->prev = node;
}

/* The body may remove the current node, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `node` is a name to declare
#define list_each(node, head)                                                                      \
    for (struct list *node = (head)->next, *node##_next = (node)->next; (node) != (head);          \
         (node) = node##_next, node##_next = (node)->next)
// NOLINTEND(bugprone-macro-parentheses)
