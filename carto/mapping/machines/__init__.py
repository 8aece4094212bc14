"""Tori, trees and fabrics, in the form that the methods work on."""
