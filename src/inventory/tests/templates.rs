use serde_json::{Value, json};

use super::{read, summary, value};
use crate::finding::Finding;
use crate::inventory::Inventory;

const HOSTS: &str = include_str!("expressions.hosts.yml");

fn with_vars(vars: &str) -> Inventory {
    read(&[("hosts.yml", HOSTS), ("group_vars/all.yml", vars)])
}

fn evaluate(template: &str) -> Result<Value, Finding> {
    with_vars(&json!({ "x": template }).to_string())
        .var("a.example.com", "x")
        .unwrap()
        .map(|found| found.value)
}

#[test]
fn templates_give_what_ansible_gives() {
    let cases: Vec<(String, Value)> = serde_yaml::from_str(include_str!("expressions.yml")).unwrap();
    let wrong: Vec<String> = cases
        .into_iter()
        .map(|(template, expected)| {
            (evaluate(&template).map_err(|finding| finding.message), template, expected)
        })
        .filter(|(got, _, expected)| got.as_ref() != Ok(expected))
        .map(|(got, template, expected)| format!("{template}: {got:?}, not {expected}"))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_group_is_searched_as_any_list_is() {
    for template in [
        "{{ inventory_hostname in LIST }}",
        "{{ 'x' not in LIST and inventory_hostname in LIST | default([]) }}",
        "{{ 1 if 'x' in LIST + ['x'] else 2 }}",
        "{{ [inventory_hostname in LIST[1:], (1 in LIST), {'a': none in LIST}] }}",
        "{{ inventory_hostname in LIST | first }}",
        "{{ inventory_hostname is in LIST }}",
        "{%- for host in LIST if host in LIST -%} {{ LIST.index(host) }}{{ host }} {% endfor %}",
        "{% if inventory_hostname in LIST%}{{ LIST | reverse | list }}{% endif %}",
    ] {
        let of_copy = evaluate(&template.replace("LIST", "(groups['all'] | map('string') | list)"));
        assert!(of_copy.is_ok(), "{template}: {of_copy:?}");
        for group in ["groups['all']", "groups.all", "groups.get('all', [])"] {
            assert_eq!(evaluate(&template.replace("LIST", group)), of_copy, "{template} with {group}");
        }
    }
}

#[test]
fn each_host_of_a_fleet_can_look_for_itself_in_its_group() {
    let template =
        r#"x: "{{ inventory_hostname in groups['fleet'] and groups.fleet.index(inventory_hostname) }}""#;
    let inventory = read(&[("hosts", "[fleet]\nn[1:6000]\n"), ("group_vars/all.yml", template)]);
    // To read the list each time would take more steps than an inventory is allowed.
    assert!((1..=6000).all(|n| value(&inventory, &format!("n{n}"), "x") == n - 1));
}

#[test]
fn output_that_spells_a_list_is_one_as_kubesprays_sample_expects() {
    assert_eq!(
        evaluate("{%- if nope is defined -%} [{{ nope }}] {%- else -%} [] {%- endif -%}"),
        Ok(json!([]))
    );
    assert_eq!(evaluate("[{% for p in ports %}'{{ p }}',{% endfor %}]"), Ok(json!(["80", "443"])));
    assert_eq!(evaluate("[{{ '2001:db8::1' }}]"), Ok(json!("[2001:db8::1]")));
}

#[test]
fn an_undefined_value_is_never_taken_for_an_empty_one() {
    for template in [
        "{{ nope }}",
        "a{{ nope.b }}",
        "{{ 'a' ~ nope }}",
        "{{ [nope] }}",
        "x{{ [nope] }}",
        "{{ nope | bool }}",
        "{{ nope | int }}",
        "{{ nope | lower }}",
        "{{ nope | ipaddr }}",
        "{{ nope | ternary(1, 2) }}",
        "{% if nope %}a{% endif %}",
        "{% for a in nope %}a{% endfor %}",
        "{{ groups.web | map('extract', hostvars, 'nope') | join(',') }}",
    ] {
        assert_eq!(
            evaluate(template).map_err(|finding| finding.id),
            Err("template-failed".into()),
            "{template}"
        );
    }
}

#[test]
fn a_failure_is_reported_where_it_starts_and_only_if_the_value_is_needed() {
    let inventory = with_vars(
        "a: '{{ b }}'\nb:\n  - 1\n  - '{{ typo | lower }}'\nc: '{{ d }}'\nd: '{{ 1 | nope }}'\nfine: 1\n",
    );
    let failure = |name| inventory.var("b", name).unwrap().unwrap_err();
    assert_eq!(summary(&failure("a")), "template-failed group_vars/all.yml:4");
    assert!(failure("a").message.contains("typo"), "{}", failure("a").message);
    assert_eq!(summary(&failure("c")), "template-failed group_vars/all.yml:6");
    assert_eq!(value(&inventory, "b", "fine"), 1);
}

#[test]
fn what_only_a_play_knows_is_explained() {
    for (template, advice) in [
        ("{{ ansible_play_hosts | map('extract', hostvars, 'ip') | list }}", "groups["),
        ("{{ playbook_dir }}/id", "inventory_dir"),
    ] {
        let fix = evaluate(template).unwrap_err().fix;
        assert!(fix.contains(advice), "{template}: {fix}");
    }
}

#[test]
fn lookups_that_run_commands_or_touch_files_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let marker = folder.path().join("marker");
    for lookup in ["lookup('pipe', 'touch @')", "query('lines', 'touch @')", "lookup('password', '@')"] {
        let template = format!("{{{{ {} }}}}", lookup.replace('@', marker.to_str().unwrap()));
        assert!(evaluate(&template).unwrap_err().message.contains("is not run"), "{lookup}");
    }
    assert!(!marker.exists());
}

#[test]
fn a_cycle_is_named() {
    let finding = with_vars("a: '{{ b }}'\nb: '{{ c | default(1) }}'\nc: ['{{ a }}']\n")
        .var("b", "a")
        .unwrap()
        .unwrap_err();
    assert_eq!(summary(&finding), "template-cycle group_vars/all.yml:1");
    assert!(finding.message.ends_with("a → b → c → a"), "{}", finding.message);
}

#[test]
fn defaults_serve_templates_but_do_not_count_as_set() {
    let inventory =
        with_vars("url: '{{ base }}/{{ arch }}'\nbase: mine\n").with_defaults(|name| match name {
            "base" => Some("theirs".into()),
            "arch" => Some("{{ inventory_hostname }}64".into()),
            _ => None,
        });
    assert_eq!(value(&inventory, "b", "url"), "mine/b64");
    assert!(inventory.var("b", "arch").is_none());
}

#[test]
fn hosts_share_a_reading_only_where_they_are_bound_to_agree() {
    let inventory = with_vars(
        "first: '{{ hostvars[groups.web[0]].ip }}'\nmine: '{{ ip }}'\nindirect: '{{ own_name }}'\nplain: 1\n",
    );
    let hosts = inventory.host_set(inventory.hosts());
    let readings = |name| -> Vec<(usize, Value)> {
        let readings = inventory.var_across(&hosts, name).into_iter();
        readings.map(|reading| (reading.hosts.len(), reading.value.unwrap().unwrap().value)).collect()
    };
    assert_eq!(readings("plain"), [(2, json!(1))]);
    assert_eq!(readings("first"), [(2, json!("192.0.2.1"))]);
    assert_eq!(readings("mine"), [(1, json!("192.0.2.1")), (1, json!("192.0.2.2"))]);
    assert_eq!(readings("indirect"), [(1, json!("a.example.com")), (1, json!("b"))]);
}

#[test]
fn runaway_templates_are_refused() {
    for template in [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}".to_owned(),
        "{{ 'a' * 99999999 }}".to_owned(),
        "{{ ('a' * 9999) | regex_replace('a', 'b' * 9999) }}".to_owned(),
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}".to_owned(),
        format!("{{{{ 1{} }}}}", " + 1".repeat(50_000)),
        format!("{{{{ {}1{} }}}}", "(".repeat(999), ")".repeat(999)),
        "{% if 1 %}".repeat(5_000),
    ] {
        assert!(evaluate(&template).is_err(), "{template:.60}");
    }
    let doubling: String =
        (0..20).map(|n| format!("v{n}: ['{{{{ v{0} }}}}', '{{{{ v{0} }}}}']\n", n + 1)).collect();
    let chain: String = (0..200).map(|n| format!("v{n}: '{{{{ v{} }}}}'\n", n + 1)).collect();
    for vars in [doubling + "v20: x\n", chain + "v200: x\n"] {
        assert_eq!(with_vars(&vars).var("b", "v0").unwrap().unwrap_err().id, "inventory-too-large");
    }
}
